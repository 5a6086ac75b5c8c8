#!/bin/sh
# With the role, a job can refresh MODEL in the bucket while another does the same.
set -eu
pip install --quiet awscli huggingface_hub
fresh=$(mktemp -d)
HF_HOME=$fresh python -c 'import huggingface_hub, os; huggingface_hub.snapshot_download(os.environ["MODEL"])'
aws s3 sync --only-show-errors --region "$HF_CACHE_S3_REGION" "$fresh/hub" "s3://$HF_CACHE_S3_BUCKET/hub"
