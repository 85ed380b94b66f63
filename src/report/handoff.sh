# Drops resources from Terraform's state, so that changeover_imports.tf can import others in their
# place. It changes nothing in AWS. Run it with sh. For OpenTofu, set TERRAFORM=tofu.
# shellcheck shell=sh disable=SC2016,SC2154,SC2317
set -eu
TERRAFORM=${TERRAFORM:-terraform}

if [ ! -f changeover_imports.tf ]; then
    echo "Run this in the root module, next to changeover_imports.tf. Nothing was changed." >&2
    exit 1
fi

# An address is dropped only while it has the old resource, so it is safe to run this again.
has_id() {
    listed=$("$TERRAFORM" state list "-id=$1") || exit 1
    printf '%s\n' "$listed" | grep -Fqx -- "$address"
}
has_revision() {
    listed=$("$TERRAFORM" state list) || exit 1
    printf '%s\n' "$listed" | grep -Fqx -- "$address" || return 1
    shown=$("$TERRAFORM" state show -no-color "$address") || exit 1
    printf '%s\n' "$shown" | grep -Fq -- "\"$1\""
}

set --
# RESOURCES

if [ "$#" -eq 0 ]; then
    echo "The state has nothing to drop."
else
    "$TERRAFORM" state rm "$@"
fi
echo "Now make a new plan, check it with changeover check-plan, and apply it."
