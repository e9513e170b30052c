# Copy to .github/workflows/loadaudit.yml. Replace OWNER and REVISION with where you get loadaudit.
name: loadaudit
on: [push, pull_request]
permissions:
  actions: read # upload-sarif needs it in a private repository.
  contents: read
  security-events: write
jobs:
  loadaudit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # Only for `verify`.
      - id: audit
        uses: OWNER/loadaudit@REVISION
        with:
          paths: src
          verify: src/data.py:make_loader
      - if: ${{ !cancelled() && steps.audit.outputs.reports }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.audit.outputs.reports }}/loadaudit.sarif
          category: loadaudit
      - if: ${{ !cancelled() && steps.audit.outputs.reports }}
        uses: actions/upload-artifact@v4
        with:
          name: loadaudit
          path: ${{ steps.audit.outputs.reports }}
