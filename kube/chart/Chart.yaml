apiVersion: v2
name: kloak
description: Lets pods use credentials that they never hold
type: application
version: 0.1.0
appVersion: 0.1.0
# Match conditions keep the webhooks away from pods that have not opted in.
kubeVersion: ">=1.30.0-0"
keywords: [ebpf, secrets, tls]
