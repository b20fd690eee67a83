apiVersion: v2
name: fivegate
description: Five gates on Kafka between a model's raw output and everything that acts on it.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
