- id: ct-audit-offline
  name: side tasks (static check)
  description: Fails if a changed side task's scorer needs a literal that the agent can find nowhere.
  language: python
  # The report goes into pytest's own ignored folder, so that a commit leaves no files behind.
  entry: pytest -q --noconftest --ct-offline --ct-changed=HEAD --ct-out-dir=.pytest_cache/ct-audit-report
  pass_filenames: false
  always_run: true
