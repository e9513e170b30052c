"""One probe per file. A probe records what it sees; `auditor/judges` decides what that means."""
