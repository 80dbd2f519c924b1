"""Results in, files out: JSON, Markdown, HTML, CI annotations and the terminal."""
