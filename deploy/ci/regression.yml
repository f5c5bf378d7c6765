# GitHub Actions: runs the cases on a pull request and on its base, and fails if one went from right to wrong.
# A case that flips is called again in both versions before it blocks, so that one that only wavers does not.
# Copy it to .github/workflows/. docs/getting-started/first-case.md says what to set.
name: Regression

on:
  pull_request:
  # Runs only the old version, whose result later pull requests then find in the cache.
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: regression-${{ github.ref }}
  cancel-in-progress: true

env:
  CASES_FILE: cases/bi.jsonl
  # Both are run at the top of each version's checkout.
  SETUP: python -m venv .venv && .venv/bin/pip install -r requirements.txt
  COMMAND: .venv/bin/python -m agent
  REPEAT: "1"
  # USD for each of the three steps that call an agent.
  MAX_COST: "10"
  # Ids of must_pass cases that were retired, with spaces between.
  RETIRED: ""
  OLD_VERSION: ${{ github.event.pull_request.base.sha || github.sha }}
  NEW_VERSION: ${{ github.sha }}

jobs:
  regression:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # Put your agent's keys, and CANARYLOOP_JUDGE_API_KEY, in an `env` here.
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
          persist-credentials: false

      - uses: actions/checkout@v4
        with:
          ref: ${{ env.OLD_VERSION }}
          path: old
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install canaryloop
        env:
          SOURCE: ${{ vars.CANARYLOOP_SOURCE }}
        run: pip install "${SOURCE:?Set the repository variable CANARYLOOP_SOURCE}"

      - name: Set up both versions
        run: for version in old new; do (cd "$version" && bash -e -c "$SETUP"); done

      # A run under other checks must not be resumed, so the settings and this file are in the key.
      - id: cache
        uses: actions/cache/restore@v4
        with:
          path: |
            runs/old.jsonl
            new/canaryloop-judge-cache
          key: regression-${{ env.OLD_VERSION }}-${{ hashFiles('new/canaryloop.toml', 'new/.github/workflows/regression.yml') }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: regression-${{ env.OLD_VERSION }}-${{ hashFiles('new/canaryloop.toml', 'new/.github/workflows/regression.yml') }}-

      # Both runs take the new checkout's cases and settings. Exit code 3 is left for `diff` to weigh.
      - name: Run the old version on the cases that it lacks
        working-directory: new
        run: |
          canaryloop regress run --cases "$CASES_FILE" --command "cd ../old && $COMMAND" --version "$OLD_VERSION" \
            --repeat "$REPEAT" --max-cost "$MAX_COST" --out ../runs/old.jsonl --resume || [ $? -eq 3 ]

      - uses: actions/cache/save@v4
        with:
          path: |
            runs/old.jsonl
            new/canaryloop-judge-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}

      - name: Run the new version, and confirm the cases that flipped
        if: github.event_name == 'pull_request'
        working-directory: new
        run: |
          canaryloop regress run --cases "$CASES_FILE" --command "$COMMAND" --version "$NEW_VERSION" \
            --repeat "$REPEAT" --max-cost "$MAX_COST" --out ../runs/new.jsonl --overwrite \
            --against ../runs/old.jsonl || [ $? -eq 3 ]

      # These calls come after the cache is saved, so that one bad hour of the old version excuses no later fall.
      - name: Call the old version again on the cases that would block
        if: github.event_name == 'pull_request'
        working-directory: new
        run: |
          canaryloop regress run --cases "$CASES_FILE" --command "cd ../old && $COMMAND" --version "$OLD_VERSION" \
            --max-cost "$MAX_COST" --out ../runs/old.jsonl --recheck ../runs/new.jsonl || [ $? -eq 3 ]

      - name: Compare
        if: github.event_name == 'pull_request'
        run: |
          flags=(--markdown runs/diff.md --junit runs/junit.xml --html runs/diff.html)
          for id in $RETIRED; do flags+=(--retired "$id"); done
          canaryloop regress diff runs/old.jsonl runs/new.jsonl "${flags[@]}"

      - name: Post the comparison
        if: ${{ !cancelled() && hashFiles('runs/diff.md') != '' }}
        # A fork's token cannot comment.
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat runs/diff.md >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file runs/diff.md --edit-last --create-if-none

      - name: Post the JUnit report and the runs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: regression-${{ github.run_attempt }}
          path: runs/
