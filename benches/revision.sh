#!/usr/bin/env bash
# Times embedding beside an earlier revision of this repository. Both hosts are built without LTO, and run by turns.
set -euo pipefail
cd "$(dirname "$0")/.."
revision=$(git rev-parse --short "${1:?name a revision}")
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
earlier=$target/revisions/$revision
rounds=5

if [[ ! -x $earlier/host ]]; then
    mkdir -p "$earlier"
    git archive "$revision" | tar -xC "$earlier"
    cp benches/revision/host.rs "$earlier/examples/earlier-host.rs"
    (cd "$earlier" && CARGO_PROFILE_RELEASE_LTO=off cargo build --release --example earlier-host --target-dir "$target")
    mv "$target/release/examples/earlier-host" "$earlier/host"
fi
CARGO_PROFILE_RELEASE_LTO=off cargo build --release --example revision-host --target-dir "$target"

for _ in $(seq $rounds); do
    "$earlier/host" > "$earlier/then"
    "$target/release/examples/revision-host" | paste - "$earlier/then"
done | awk -F '\t' '{ print $1 "\t" $2 / $4 "\t" $2 }' | sort -t $'\t' -k 1,1 -k 2,2g |
    awk -F '\t' -v rounds=$rounds -v revision="$revision" \
        'NR % rounds == int(rounds / 2) + 1 { printf "%-32s %6.3f times %s, %8.2f ms\n", $1, $2, revision, 1000 * $3 }'
