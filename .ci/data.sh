# shellcheck shell=bash
# The real models and clips, where they lie beside the checkout.
if [[ -z ${CONVOY_DATA:-} && -d ../shared/data ]]; then
    CONVOY_DATA=$(realpath ../shared/data)
    export CONVOY_DATA
fi
