name: osdc check and diff

on: pull_request

permissions:
  contents: read
  pull-requests: write

env:
  OSDC_ROOT: ${{ vars.OSDC_ROOT || '.' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the first parent of the merge commit is the base
      - uses: ./.github/actions/osdc-setup
        with:
          source: ${{ vars.OSDC_SOURCE }}
      - run: osdc check --format github
      - name: Diff every cluster
        shell: bash
        run: |
          osdc list --format json | jq -r '.clusters[].id' | while read -r cluster; do
            osdc diff "$cluster" --against HEAD^1 --format markdown
            echo
          done | tee "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Comment
        if: ${{ !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: head -c 65000 "$RUNNER_TEMP/diff.md" | gh pr comment "$NUMBER" --edit-last --create-if-none --body-file -
