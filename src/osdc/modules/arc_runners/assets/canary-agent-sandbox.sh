#!/bin/sh
# The agent sandbox takes a request and finishes it.
set -eu
curl --fail-with-body --silent --show-error --max-time 900 --header 'Content-Type: application/json' \
  --data "{\"repo\": \"$GITHUB_REPOSITORY\", \"ref\": \"$GITHUB_BASE_REF\", \"task\": \"List the files.\", \"wait\": true}" \
  http://sandbox-agent.ai-sandbox.svc:8080/run
