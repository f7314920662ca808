//! Takes Kubernetes nodes out of service and brings them back without taking workloads down.
