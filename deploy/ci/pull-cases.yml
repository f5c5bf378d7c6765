# GitHub Actions: opens a pull request whenever the service's case set differs from the repository's.
# Copy it to .github/workflows/. docs/guides/cases.md says what to set.
name: Pull cases

on:
  schedule:
    - cron: "17 5 * * 1-5"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: pull-cases

env:
  AGENT: bi
  CASES_FILE: cases/bi.jsonl
  # Made afresh on every run, so commit nothing else to it.
  BRANCH: canaryloop/cases
  BASE: ${{ github.event.repository.default_branch || github.ref_name }}

jobs:
  pull:
    # It must be able to reach the service.
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.BASE }}

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install canaryloop
        env:
          SOURCE: ${{ vars.CANARYLOOP_SOURCE }}
        run: pip install "${SOURCE:?Set the repository variable CANARYLOOP_SOURCE}"

      - name: Pull the cases
        env:
          CANARYLOOP_URL: ${{ secrets.CANARYLOOP_URL }}
          CANARYLOOP_TOKEN: ${{ secrets.CANARYLOOP_TOKEN }}
        run: canaryloop cases pull "$CASES_FILE" --agent "$AGENT"

      - name: Open, update or close the pull request
        env:
          GH_TOKEN: ${{ secrets.CASES_TOKEN || github.token }}
        run: |
          open=$(gh pr list --head "$BRANCH" --state open --json number --jq '.[0].number // empty')
          git add -- "$CASES_FILE"
          if git diff --cached --quiet; then
            if [ -n "$open" ]; then
              gh pr close "$open" --delete-branch --comment "The service and $BASE agree again."
            fi
            exit 0
          fi

          git switch --force-create "$BRANCH"
          git -c user.name="github-actions[bot]" -c user.email="41898282+github-actions[bot]@users.noreply.github.com" \
            commit --message "Update the regression cases of $AGENT"
          # The same cases again are not pushed, so that approvals and checks stand.
          if ! { git fetch origin "$BRANCH" && git diff --quiet FETCH_HEAD HEAD -- "$CASES_FILE"; }; then
            git push --force origin "$BRANCH"
          fi
          if [ -z "$open" ]; then
            gh pr create --base "$BASE" --head "$BRANCH" --title "Update the regression cases of $AGENT" \
              --body "From canaryloop cases pull: one line a case. Change a case in the service, not in this file."
          fi
