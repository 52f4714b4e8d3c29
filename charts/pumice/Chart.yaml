apiVersion: v2
name: pumice
description: A GPU batch scheduler and control plane for Kubernetes that speaks Volcano's API
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0 <1.35.0-0"
