name: osdc capacity report

on:
  workflow_dispatch:
  schedule:
    - cron: "17 6 * * 1"

permissions:
  contents: read

env:
  OSDC_ROOT: ${{ vars.OSDC_ROOT || '.' }}

jobs:
  report:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
      - shell: bash
        env:
          LOAD: ${{ vars.OSDC_LOAD_FILE }}
        run: |
          mkdir report
          osdc list --format json | jq -r '.clusters[].id' | while read -r cluster; do
            osdc analyze-utilization "$cluster" ${LOAD:+--load "$LOAD"} --html "report/$cluster-packing.html"
            if [ -n "$LOAD" ]; then
              osdc simulate-cluster "$cluster" --load "$LOAD" --html "report/$cluster-day.html"
            fi
          done
      - uses: actions/upload-artifact@v4
        with:
          name: capacity-report
          path: report
