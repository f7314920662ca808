---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.drydock.dev
spec:
  group: drydock.dev
  names:
    kind: Machine
    plural: machines
    singular: machine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.instance.provider
      name: Provider
      type: string
    - jsonPath: .status.instance.state
      name: State
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.onDelete
      name: On delete
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stalled")].status
      name: Stalled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.instance.id
      name: Instance
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The instance behind a node. Deleting this object drains the node, shuts the
          instance down, and removes the Node once the provider shows the instance off.
        properties:
          spec:
            description: The instance behind a node.
            properties:
              drain:
                description: How pods leave, as in a NodeMaintenance.
                nullable: true
                properties:
                  availability:
                    description: |-
                      Preserve (the default) keeps workloads up with or without a PodDisruptionBudget. BudgetsOnly obeys
                      PodDisruptionBudgets alone, as kubectl drain does.
                    enum:
                    - Preserve
                    - BudgetsOnly
                    - null
                    nullable: true
                    type: string
                  emptyDir:
                    description: |-
                      Pods with an emptyDir on disk, whose data is lost: Block (the default) or Evict. Scratch volumes, such as one
                      mounted at /tmp, never block.
                    enum:
                    - Block
                    - Evict
                    - null
                    nullable: true
                    type: string
                  gracePeriodSeconds:
                    description: |-
                      Replaces each pod's own termination grace period. 0 is sent as 1, because 0 would remove the pod from the API
                      before its processes have ended.
                    format: int64
                    maximum: 31536000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  loadBalancerDelay:
                    description: >-
                      If set, the node is labelled out of external load balancers and pods start to
                      leave this much later.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  onTimeout:
                    description: |-
                      Hold (the default) reports Stalled and keeps trying. Release gives the node back. Force deletes the remaining
                      pods past their PodDisruptionBudgets; unmanagedPods and emptyDir still apply.
                    enum:
                    - Hold
                    - Release
                    - Force
                    - null
                    nullable: true
                    type: string
                  patience:
                    description: |-
                      How long to wait for something whose end cannot be seen, such as a pod that does not become Ready, a task, or
                      a PodDisruptionBudget that its operator may open. Default: 2m.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  rules:
                    description: >-
                      Exceptions for some pods. The first match wins; a claim's rules come before its
                      policies'.
                    items:
                      properties:
                        action:
                          description: |-
                            Move (the default) follows availability. Evict obeys PodDisruptionBudgets alone. Delete goes past them. Wait
                            lets the pod run to completion. Skip leaves it on the node. Evict and Delete also let unmanaged pods go, if the
                            rule has namespaces or a podSelector.
                          enum:
                          - Wait
                          - Move
                          - Evict
                          - Skip
                          - Delete
                          - null
                          nullable: true
                          type: string
                        emptyDir:
                          description: |-
                            Whether these pods' emptyDir data may be lost: Evict or Block. A rule with this and neither action nor order
                            changes nothing else about them.
                          enum:
                          - Block
                          - Evict
                          - null
                          nullable: true
                          type: string
                        namespaces:
                          description: "The namespaces that the rule covers. Left out: all."
                          items:
                            type: string
                          minItems: 1
                          type: array
                        order:
                          description: "Pods of a lower order are gone before those of a higher order start to leave. Default: 0."
                          format: int32
                          nullable: true
                          type: integer
                        podSelector:
                          description: "The pods that the rule covers. Left out: all."
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values, for In and NotIn.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: >-
                                    values must be given with In and NotIn, and left out with Exists and
                                    DoesNotExist
                                  rule: >-
                                    (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                    0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be present, with these values.
                              type: object
                          type: object
                        volumes:
                          description: "The names of the volumes that emptyDir is about. Left out: all."
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .volumes
                        message: volumes narrows emptyDir, so set that too
                        rule: "!has(self.volumes) || has(self.emptyDir)"
                    maxItems: 256
                    type: array
                  timeout:
                    description: "The time allowed from the start of the drain to the first Ready. Default: 30m."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  unmanagedPods:
                    description: "Pods that no controller would re-create: Block (the default) or Evict."
                    enum:
                    - Block
                    - Evict
                    - null
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .timeout
                  message: timeout must be longer than zero
                  rule: "!has(self.timeout) || self.timeout.matches('[1-9]')"
              nodeName:
                description: The node that runs on the instance. Immutable.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: "nodeName is immutable: make another Machine"
                  rule: self == oldSelf
                - message: must be a node's name as `kubectl get nodes` prints it
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              onDelete:
                description: |-
                  What deleting this object does. Terminate destroys the instance (a Redfish server is powered off), Stop keeps it
                  and its disks, Wait leaves the shutdown to someone else, and Forget touches neither the node nor the instance.
                  It can be changed until shutdown starts.
                enum:
                - Terminate
                - Stop
                - Wait
                - Forget
                type: string
              providerID:
                description: "The instance. Left out: the Node's providerID, which it must not contradict."
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
              redfish:
                description: The BMC of a physical server.
                nullable: true
                properties:
                  forceOffAfter:
                    description: "How long a graceful shutdown may take before the power is cut. Default: 5m."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  secretName:
                    description: >-
                      A Secret in the operator's namespace, with the keys url, username and password,
                      and ca.crt for a private CA.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - secretName
                type: object
            required:
            - nodeName
            - onDelete
            type: object
            x-kubernetes-validations:
            - message: set providerID or redfish, not both
              rule: "!has(self.providerID) || !has(self.redfish)"
            - message: "onTimeout: Release is refused, because a deleted Machine cannot give its node back"
              rule: "!has(self.drain) || !has(self.drain.onTimeout) || self.drain.onTimeout != 'Release'"
          status:
            description: >-
              What drydock last saw. It also holds all that a restarted operator needs to go
              on.
            nullable: true
            properties:
              conditions:
                default: []
                description: Bound, Drained, InstanceOff and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              instance:
                description: The instance that the Machine is bound to.
                nullable: true
                properties:
                  id:
                    description: Its providerID, or a server's UUID.
                    type: string
                  incarnation:
                    description: What tells it from a later instance of the same name.
                    type: string
                  provider:
                    description: aws, gce, azure or redfish.
                    type: string
                  scope:
                    description: >-
                      The account, project or resource group in which it was seen. "Not found" counts
                      only there.
                    type: string
                  state:
                    description: Its last known state, in the provider's words.
                    type: string
                required:
                - id
                - incarnation
                - provider
                - state
                type: object
              nodeUID:
                description: The Node that the Machine is bound to.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: A summary for people. Scripts wait on conditions.
                enum:
                - Pending
                - Running
                - "Off"
                - Draining
                - ShuttingDown
                - RemovingNode
                - null
                nullable: true
                type: string
              shutdown:
                description: >-
                  Recorded before the provider is asked for anything. From then on the node is
                  not given back.
                nullable: true
                properties:
                  acceptedAt:
                    description: When the provider first accepted the request.
                    format: date-time
                    nullable: true
                    type: string
                  provenAt:
                    description: When the instance was first proven off.
                    format: date-time
                    nullable: true
                    type: string
                  startedAt:
                    description: When the node was found drained, or the instance already off.
                    format: date-time
                    type: string
                required:
                - startedAt
                type: object
            type: object
        required:
        - spec
        title: Machine
        type: object
        x-kubernetes-validations:
        - message: providerID and redfish.secretName are immutable once the Machine is Bound
          rule: "!has(oldSelf.status) || !has(oldSelf.status.instance) || (has(self.spec.providerID) == has(oldSelf.spec.providerID) && has(self.spec.redfish) == has(oldSelf.spec.redfish) && (!has(self.spec.providerID) || self.spec.providerID == oldSelf.spec.providerID) && (!has(self.spec.redfish) || self.spec.redfish.secretName == oldSelf.spec.redfish.secretName))"
        - message: onDelete cannot change once shutdown has started
          rule: "!has(oldSelf.status) || !has(oldSelf.status.shutdown) || self.spec.onDelete == oldSelf.spec.onDelete"
    served: true
    storage: true
    subresources:
      status: {}
