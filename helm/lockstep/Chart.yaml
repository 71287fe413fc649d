apiVersion: v2
name: lockstep
description: Keeps Apache Doris equal to MySQL through Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [cdc, mysql, kafka, doris]
