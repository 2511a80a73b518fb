apiVersion: v2
name: berth
description: A batch scheduler for GPU clusters
type: application
version: 0.1.0
appVersion: 0.1.0
