name: osdc deploy

on:
  workflow_dispatch:
    inputs:
      clusters:
        description: 'The cluster ids in order, as JSON: ["staging", "prod"]'
        type: string
        required: true
      skip_checks:
        description: In an emergency, the reason to deploy without the check. It is audited.
        type: string
        default: ""

permissions:
  contents: read
  id-token: write

jobs:
  deploy:
    strategy:
      # One cluster at a time, and none after one that failed.
      max-parallel: 1
      fail-fast: true
      matrix:
        cluster: ${{ fromJSON(inputs.clusters) }}
    uses: ./.github/workflows/osdc-deploy-cluster.yml
    with:
      cluster: ${{ matrix.cluster }}
      skip_checks: ${{ inputs.skip_checks }}
    secrets: inherit
