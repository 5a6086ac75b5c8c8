name: osdc plan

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
  plan:
    runs-on: ubuntu-latest
    environment: ${{ inputs.cluster }}
    timeout-minutes: 60
    concurrency:
      group: osdc-${{ inputs.cluster }} # plans and deploys of one cluster take turns
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
          role: ${{ vars.OSDC_ROLE_ARN }}
      - shell: bash
        run: osdc plan "$CLUSTER" | tee plan.txt
      - shell: bash
        run: osdc diff "$CLUSTER" --format markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: plan.txt
