name: osdc slow tests

on:
  workflow_dispatch:
    inputs:
      cluster:
        description: The cluster id
        type: string
        required: true

permissions:
  contents: read
  id-token: write

env:
  OSDC_ROOT: ${{ vars.OSDC_ROOT || '.' }}
  CLUSTER: ${{ inputs.cluster }}

jobs:
  test:
    runs-on: ubuntu-latest
    environment: ${{ inputs.cluster }}
    timeout-minutes: 180
    strategy:
      max-parallel: 1
      fail-fast: false
      matrix:
        command: [load-test, test-compactor, test-janitor]
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
          role: ${{ vars.OSDC_ROLE_ARN }}
      - env:
          OSDC_CONFIRM: "yes"
          GITHUB_TOKEN: ${{ secrets.OSDC_CANARY_TOKEN }}
          COMMAND: ${{ matrix.command }}
        run: exec osdc "$COMMAND" "$CLUSTER"
