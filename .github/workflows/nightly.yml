name: Nightly

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  live:
    # Naming a model in the repository's variables turns this on. See docs/testing.md.
    if: vars.TRAMLINE_MODEL != ''
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/cache/restore@v6
        with:
          path: reports/previous.json
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - name: Run the live tier and post the verdict
        # The script reports a failed build or a timeout to Slack, so its timeout is shorter than the job's.
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update || true
          timeout 110m scripts/nightly
        env:
          RUSTUP_TOOLCHAIN: "1.100"
          NIGHTLY_REPORTS: reports
          TRAMLINE_MODEL: ${{ vars.TRAMLINE_MODEL }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
      - uses: actions/cache/save@v6
        if: always() && hashFiles('reports/previous.json') != ''
        with:
          path: reports/previous.json
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: nightly-reports
          path: reports
