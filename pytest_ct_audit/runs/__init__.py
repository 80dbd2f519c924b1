"""What happened in a run: logs in, trajectories, safety and summaries out."""
