name: osdc drain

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
  # In no concurrency group: in an emergency this must not wait for a deploy.
  drain:
    runs-on: ubuntu-latest
    environment: ${{ inputs.cluster }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
          role: ${{ vars.OSDC_ROLE_ARN }}
      - env:
          OSDC_CONFIRM: "yes"
        run: exec osdc drain-runners "$CLUSTER"
