name: osdc deploy one cluster

on:
  workflow_call:
    inputs:
      cluster:
        description: The cluster id
        type: string
        required: true
      skip_checks:
        description: In an emergency, the reason to deploy without the check. It is audited.
        type: string
        default: ""
    secrets:
      OSDC_CANARY_TOKEN:
        required: false

permissions:
  contents: read
  id-token: write

env:
  OSDC_ROOT: ${{ vars.OSDC_ROOT || '.' }}
  CLUSTER: ${{ inputs.cluster }}

jobs:
  deploy:
    runs-on: ubuntu-latest
    environment: ${{ inputs.cluster }}
    timeout-minutes: 240
    concurrency:
      group: osdc-${{ inputs.cluster }} # plans and deploys of one cluster take turns
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the runner image is locked to the last commit of the project folder
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
          role: ${{ vars.OSDC_ROLE_ARN }}
      - name: Deploy
        env:
          OSDC_CONFIRM: "yes"
          OSDC_TAINT_NODES: "no"
          OSDC_SMOKE: "no"
          ARC_RESTART_LISTENERS: "yes"
          GITHUB_TOKEN: ${{ github.token }}
          USER: ${{ github.triggering_actor }}
          REASON: ${{ inputs.skip_checks }}
        # With exec, a cancelled run reaches osdc, which frees its lock and finishes its audit.
        run: exec osdc deploy "$CLUSTER" ${REASON:+--skip-check "$REASON"}
      - id: smoke
        continue-on-error: true
        run: osdc smoke "$CLUSTER"
      - name: Smoke again, once the cluster has settled
        if: steps.smoke.outcome == 'failure'
        run: sleep 180 && osdc smoke "$CLUSTER"
      - id: canary
        shell: bash
        run: echo "repository=$(osdc show "$CLUSTER" canary.repository '')" >> "$GITHUB_OUTPUT"
      - name: Integration test
        if: steps.canary.outputs.repository != ''
        env:
          GITHUB_TOKEN: ${{ secrets.OSDC_CANARY_TOKEN }}
        run: exec osdc integration-test "$CLUSTER" --skip-drain --skip-smoke --skip-compactor
