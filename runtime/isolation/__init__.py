"""The run's side of isolation. The kernel keeps the real files safe; these hooks only let more programs succeed."""
