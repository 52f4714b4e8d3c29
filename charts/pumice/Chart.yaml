apiVersion: v2
name: pumice
description: A GPU batch scheduler and control plane for Kubernetes that speaks Volcano's API
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
