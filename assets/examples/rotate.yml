# A GitHub Actions workflow that rotates the secrets (steps 1 to 4), waits for approval, and then
# deletes the old secrets (step 5). See docs/teams.md.
name: Rotate

on: workflow_dispatch

permissions:
  contents: read
  id-token: write

env:
  AWS_REGION: eu-west-1
  CHANGEOVER_STATE: s3://acme-ops/changeover

jobs:
  rotate:
    runs-on: ubuntu-24.04
    outputs:
      id: ${{ steps.rotate.outputs.id }}
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.ROTATION_ROLE }}
          aws-region: ${{ env.AWS_REGION }}
      - run: cargo install --locked --git "$SOURCE"
        env:
          SOURCE: ${{ vars.CHANGEOVER_REPOSITORY }}
      - id: rotate
        run: changeover run prod.toml --again --yes --note "run $GITHUB_RUN_ID"

  delete:
    needs: rotate
    if: needs.rotate.outputs.id != ''
    runs-on: ubuntu-24.04
    # Add required reviewers to this environment. They should read the rotate job's summary first.
    environment: delete-old-secrets
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.ROTATION_ROLE }}
          aws-region: ${{ env.AWS_REGION }}
      - run: cargo install --locked --git "$SOURCE"
        env:
          SOURCE: ${{ vars.CHANGEOVER_REPOSITORY }}
      # Check the state first: someone may have rolled back while this job waited for approval.
      - run: |
          test "$(changeover status "$ID" --json | jq -r .state)" = awaiting-deletion
          changeover resume "$ID" --yes --delete-old --approve-commands
        env:
          ID: ${{ needs.rotate.outputs.id }}
