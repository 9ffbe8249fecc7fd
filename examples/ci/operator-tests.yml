name: operator tests

on: [push, pull_request]

permissions:
  contents: read
  security-events: write  # to upload the SARIF file

jobs:
  operators:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install torch and testgen
        run: pip install -r requirements.txt
      - name: Fail if a committed test is missing or out of date
        run: testgen gen ops --check --shard ${{ matrix.shard }}/4
      - name: Validate every operator
        run: >-
          testgen gen ops --validate-all --shard ${{ matrix.shard }}/4
          --junit-xml results.xml --html results.html --sarif results.sarif
      - name: Leave out accepted findings, since GitHub ignores suppressions
        if: ${{ !cancelled() && hashFiles('results.sarif') != '' }}
        run: jq 'del(.runs[].results[] | select(.suppressions[0]))' results.sarif > open.sarif
      - name: Show the findings in code scanning
        if: ${{ !cancelled() && hashFiles('open.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: open.sarif
          category: testgen-${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.shard }}
          path: results.*
