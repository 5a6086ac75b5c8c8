name: Lint and test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The tests read their data from ../shared, and with CI set they fail without it.
      - name: Fetch the test data
        env:
          URL: ${{ vars.SHARED_DATA_URL }}
        run: git clone --depth 1 "${URL:?set the repository variable SHARED_DATA_URL}" ../shared
      # The firewall tests make network namespaces.
      - run: sudo --preserve-env=CI,PATH env "PATH=$PATH" .ci/run
