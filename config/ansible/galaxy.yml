namespace: drydock
name: maintenance
version: 0.1.0
description: Take Kubernetes nodes out of service and bring them back, with the drydock operator
readme: README.md
authors: [The drydock authors]
license: [Apache-2.0]
tags: [kubernetes, infrastructure]
dependencies:
  kubernetes.core: ">=5.0.0"
