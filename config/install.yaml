# Rendered from config/chart by `make generate`. Set the image before you apply it: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: drydock-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: drydock/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drydock
  namespace: "drydock-system"
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: drydock

---
# Source: drydock/templates/operator-rbac.yaml
# docs/security.md gives the reason for each rule.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: drydock
  namespace: "drydock-system"
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
---
# Source: drydock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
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
        description: The instance behind a node. Deleting this object drains the node,
          shuts the instance down, and removes the Node once the provider shows the
          instance off.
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
                    maximum: 31536000
                    minimum: 0
                    nullable: true
                    type: integer
                  loadBalancerDelay:
                    description: If set, the node is labelled out of external load
                      balancers and pods start to leave this much later.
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
                    description: Exceptions for some pods. The first match wins; a
                      claim's rules come before its policies'.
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
                          description: 'The namespaces that the rule covers. Left
                            out: all.'
                          items:
                            type: string
                          minItems: 1
                          type: array
                        order:
                          description: 'Pods of a lower order are gone before those
                            of a higher order start to leave. Default: 0.'
                          format: int32
                          nullable: true
                          type: integer
                        podSelector:
                          description: 'The pods that the rule covers. Left out: all.'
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
                                - message: values must be given with In and NotIn,
                                    and left out with Exists and DoesNotExist
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                    && size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be present, with these
                                values.
                              type: object
                          type: object
                        volumes:
                          description: 'The names of the volumes that emptyDir is
                            about. Left out: all.'
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .volumes
                        message: volumes narrows emptyDir, so set that too
                        rule: '!has(self.volumes) || has(self.emptyDir)'
                    maxItems: 256
                    type: array
                  timeout:
                    description: 'The time allowed from the start of the drain to
                      the first Ready. Default: 30m.'
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  unmanagedPods:
                    description: 'Pods that no controller would re-create: Block (the
                      default) or Evict.'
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
                  rule: '!has(self.timeout) || self.timeout.matches(''[1-9]'')'
              nodeName:
                description: The node that runs on the instance. Immutable.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'nodeName is immutable: make another Machine'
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
                description: 'The instance. Left out: the Node''s providerID, which
                  it must not contradict.'
                maxLength: 1024
                minLength: 1
                nullable: true
                type: string
              redfish:
                description: The BMC of a physical server.
                nullable: true
                properties:
                  forceOffAfter:
                    description: 'How long a graceful shutdown may take before the
                      power is cut. Default: 5m.'
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  secretName:
                    description: A Secret in the operator's namespace, with the keys
                      url, username and password, and ca.crt for a private CA.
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
              rule: '!has(self.providerID) || !has(self.redfish)'
            - message: 'onTimeout: Release is refused, because a deleted Machine cannot
                give its node back'
              rule: '!has(self.drain) || !has(self.drain.onTimeout) || self.drain.onTimeout
                != ''Release'''
          status:
            description: What drydock last saw. It also holds all that a restarted
              operator needs to go on.
            nullable: true
            properties:
              conditions:
                default: []
                description: Bound, Drained, InstanceOff and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
                    description: The account, project or resource group in which it
                      was seen. "Not found" counts only there.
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
                description: Recorded before the provider is asked for anything. From
                  then on the node is not given back.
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
                    description: When the node was found drained, or the instance
                      already off.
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
        - message: providerID and redfish.secretName are immutable once the Machine
            is Bound
          rule: '!has(oldSelf.status) || !has(oldSelf.status.instance) || (has(self.spec.providerID)
            == has(oldSelf.spec.providerID) && has(self.spec.redfish) == has(oldSelf.spec.redfish)
            && (!has(self.spec.providerID) || self.spec.providerID == oldSelf.spec.providerID)
            && (!has(self.spec.redfish) || self.spec.redfish.secretName == oldSelf.spec.redfish.secretName))'
        - message: onDelete cannot change once shutdown has started
          rule: '!has(oldSelf.status) || !has(oldSelf.status.shutdown) || self.spec.onDelete
            == oldSelf.spec.onDelete'
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: drydock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: maintenancepolicies.drydock.dev
spec:
  group: drydock.dev
  names:
    categories:
    - drydock
    kind: MaintenancePolicy
    plural: maintenancepolicies
    shortNames:
    - mp
    singular: maintenancepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.maxUnavailable
      name: Max
      type: integer
    - jsonPath: .status.unavailable
      name: Unavailable
      type: integer
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits how many of a set of nodes may be out of service, and
          when. A node goes only when every policy that selects it agrees.
        properties:
          spec:
            description: Limits that bind every claim on the selected nodes.
            properties:
              drain:
                description: Defaults for claims on these nodes. Where policies overlap,
                  the more cautious value wins.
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
                    maximum: 31536000
                    minimum: 0
                    nullable: true
                    type: integer
                  loadBalancerDelay:
                    description: If set, the node is labelled out of external load
                      balancers and pods start to leave this much later.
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
                    description: Exceptions for some pods. The first match wins; a
                      claim's rules come before its policies'.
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
                          description: 'The namespaces that the rule covers. Left
                            out: all.'
                          items:
                            type: string
                          minItems: 1
                          type: array
                        order:
                          description: 'Pods of a lower order are gone before those
                            of a higher order start to leave. Default: 0.'
                          format: int32
                          nullable: true
                          type: integer
                        podSelector:
                          description: 'The pods that the rule covers. Left out: all.'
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
                                - message: values must be given with In and NotIn,
                                    and left out with Exists and DoesNotExist
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                    && size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be present, with these
                                values.
                              type: object
                          type: object
                        volumes:
                          description: 'The names of the volumes that emptyDir is
                            about. Left out: all.'
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .volumes
                        message: volumes narrows emptyDir, so set that too
                        rule: '!has(self.volumes) || has(self.emptyDir)'
                    maxItems: 256
                    type: array
                  timeout:
                    description: 'The time allowed from the start of the drain to
                      the first Ready. Default: 30m.'
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  unmanagedPods:
                    description: 'Pods that no controller would re-create: Block (the
                      default) or Evict.'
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
                  rule: '!has(self.timeout) || self.timeout.matches(''[1-9]'')'
              forbidForce:
                default: false
                description: 'Refuse claims that have a Delete rule or onTimeout:
                  Force.'
                type: boolean
              maxUnavailable:
                description: 'How many of them may be out at once: a number, or a
                  percentage that is rounded up. Default: 25%.'
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number of nodes without quotes, such as 2, or
                    a percentage up to 100%
                  rule: 'type(self) == int ? self >= 0 && self <= 1000000 : self.matches(''^(100|[0-9]{1,2})%$'')'
              nodeSelector:
                description: 'The nodes that the policy covers. Left out: all.'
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
                      - message: values must be given with In and NotIn, and left
                          out with Exists and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present, with these values.
                    type: object
                type: object
              paused:
                default: false
                description: Admit no more nodes. Work that has begun goes on.
                type: boolean
              quarantine:
                default: false
                description: Cordon a node that has the StartFailures condition, within
                  this policy's limits.
                type: boolean
              topologyKey:
                description: A node label. If set, only nodes that share one value
                  of it are out at a time.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              windows:
                description: 'When nodes may be admitted. Left out: at any time. Work
                  that has begun goes on after a window closes.'
                items:
                  properties:
                    days:
                      description: 'The days on which the window opens. Left out:
                        every day.'
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      minItems: 1
                      type: array
                    end:
                      description: When it closes, as "HH:MM". If that is not after
                        start, it is on the next day.
                      maxLength: 5
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time of day such as 04:00
                        rule: self.matches('^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                    start:
                      description: When it opens, as "HH:MM".
                      maxLength: 5
                      type: string
                      x-kubernetes-validations:
                      - message: must be a time of day such as 22:00
                        rule: self.matches('^([01]?[0-9]|2[0-3]):[0-5][0-9]$')
                    timeZone:
                      description: 'An IANA zone such as Europe/Berlin. Default: UTC.'
                      maxLength: 64
                      nullable: true
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 128
                type: array
            type: object
          status:
            description: The policy's counts.
            nullable: true
            properties:
              conditions:
                default: []
                description: Valid. A policy that is not valid admits nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
              inMaintenance:
                default: 0
                description: Nodes with an admitted claim.
                format: uint32
                minimum: 0
                type: integer
              maxUnavailable:
                default: 0
                description: The limit, as a number of nodes.
                format: uint32
                minimum: 0
                type: integer
              nextWindow:
                description: When the next window opens, while none is open.
                format: date-time
                nullable: true
                type: string
              nodes:
                default: 0
                description: The nodes that it selects.
                format: uint32
                minimum: 0
                type: integer
              queued:
                default: 0
                description: Nodes with a claim that waits to be admitted.
                format: uint32
                minimum: 0
                type: integer
              state:
                default: ""
                description: Open, Paused, OutsideWindow or InvalidPolicy.
                type: string
              unavailable:
                default: 0
                description: Nodes that are in maintenance, cordoned by anyone, or
                  not Ready.
                format: uint32
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: MaintenancePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: drydock/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: nodemaintenances.drydock.dev
spec:
  group: drydock.dev
  names:
    categories:
    - drydock
    kind: NodeMaintenance
    plural: nodemaintenances
    shortNames:
    - nm
    singular: nodemaintenance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.pods.remaining
      name: Pods left
      type: integer
    - jsonPath: .status.firstBlocker
      name: Blocker
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.requestor
      name: Requestor
      priority: 1
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Takes a node out of service. Wait for the condition Ready before
          touching the node, and delete this object to give it back.
        properties:
          spec:
            description: One requester's claim on one node.
            properties:
              drain:
                description: How pods leave. A field that is left out comes from the
                  node's policies, or else has its default.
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
                    maximum: 31536000
                    minimum: 0
                    nullable: true
                    type: integer
                  loadBalancerDelay:
                    description: If set, the node is labelled out of external load
                      balancers and pods start to leave this much later.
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
                    description: Exceptions for some pods. The first match wins; a
                      claim's rules come before its policies'.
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
                          description: 'The namespaces that the rule covers. Left
                            out: all.'
                          items:
                            type: string
                          minItems: 1
                          type: array
                        order:
                          description: 'Pods of a lower order are gone before those
                            of a higher order start to leave. Default: 0.'
                          format: int32
                          nullable: true
                          type: integer
                        podSelector:
                          description: 'The pods that the rule covers. Left out: all.'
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
                                - message: values must be given with In and NotIn,
                                    and left out with Exists and DoesNotExist
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                                    && size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be present, with these
                                values.
                              type: object
                          type: object
                        volumes:
                          description: 'The names of the volumes that emptyDir is
                            about. Left out: all.'
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .volumes
                        message: volumes narrows emptyDir, so set that too
                        rule: '!has(self.volumes) || has(self.emptyDir)'
                    maxItems: 256
                    type: array
                  timeout:
                    description: 'The time allowed from the start of the drain to
                      the first Ready. Default: 30m.'
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches('^(0|([0-9]{1,9}([.][0-9]{1,9})?(ns|us|µs|ms|s|m|h))+)$')
                  unmanagedPods:
                    description: 'Pods that no controller would re-create: Block (the
                      default) or Evict.'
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
                  rule: '!has(self.timeout) || self.timeout.matches(''[1-9]'')'
              nodeName:
                description: The node to take out of service. Immutable.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: 'nodeName is immutable: make another claim'
                  rule: self == oldSelf
                - message: must be a node's name as `kubectl get nodes` prints it
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              reason:
                description: Why, for whoever finds the node out of service.
                maxLength: 4096
                nullable: true
                type: string
              requestor:
                description: 'Who is asking: a person, a team or a tool.'
                maxLength: 256
                nullable: true
                type: string
              returnWhen:
                description: What must hold before the node is given back. Checked
                  on deletion, and only if the claim was ever Ready.
                nullable: true
                properties:
                  kubeletVersion:
                    description: The node reports this kubelet version, such as v1.34.3,
                      and is Ready.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a version such as v1.34.3
                      rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+].+)?$')
                  rebooted:
                    default: false
                    description: The node's bootID has changed since the claim was
                      first Ready, and the node is Ready.
                    type: boolean
                type: object
              stage:
                default: Drain
                description: |-
                  How far to go. Planned only shows the blockers to come, Cordon stops new pods, and Drain also moves pods away.
                  It may only move forward.
                enum:
                - Planned
                - Cordon
                - Drain
                type: string
                x-kubernetes-validations:
                - message: 'stage may only move forward (Planned, Cordon, Drain):
                    delete the claim to give the node back'
                  rule: self == oldSelf || oldSelf == 'Planned' || self == 'Drain'
            required:
            - nodeName
            type: object
          status:
            description: What drydock last saw. It also holds all that a restarted
              operator needs to go on.
            nullable: true
            properties:
              admission:
                description: The slot that the claim holds. It is recorded before
                  the node is cordoned.
                nullable: true
                properties:
                  at:
                    description: When. For Drain, the timeout runs from here.
                    format: date-time
                    type: string
                  nodeWasReady:
                    description: A node that was Ready then keeps its slot while it
                      reboots.
                    type: boolean
                  stage:
                    description: The stage that the claim was admitted to.
                    enum:
                    - Planned
                    - Cordon
                    - Drain
                    type: string
                required:
                - at
                - nodeWasReady
                - stage
                type: object
              blockerCount:
                default: 0
                description: How many blockers there are, listed or not.
                format: uint32
                minimum: 0
                type: integer
              blockers:
                description: 'What keeps pods on the node: at most 20, those that
                  need action first.'
                items:
                  properties:
                    message:
                      description: What is wrong and what to do.
                      type: string
                    needsAction:
                      description: True if waiting is unlikely to clear it.
                      type: boolean
                    object:
                      description: The object in the way, as kind and name.
                      nullable: true
                      type: string
                    pod:
                      description: The pod that it holds, as namespace/name.
                      nullable: true
                      type: string
                    reason:
                      description: The kind of obstacle.
                      enum:
                      - NodeUnreachable
                      - MultipleBudgets
                      - DisruptionBudget
                      - NamespaceTerminating
                      - EvictionDenied
                      - EvictionError
                      - Unmanaged
                      - LocalData
                      - StuckTerminating
                      - KeepsReturning
                      - ReplacementUnschedulable
                      - ReplacementFailing
                      - HandoverRefused
                      - WaitingForCompletion
                      - WaitingForReplacement
                      - Terminating
                      - VolumeAttached
                      type: string
                    remedy:
                      description: The smallest change to spec.drain that lets the
                        pod go, if there is one. The message ends with the same in
                        words.
                      enum:
                      - EvictUnmanaged
                      - DiscardEmptyDir
                      - MoveRule
                      - EvictRule
                      - SkipRule
                      - DeleteRule
                      - null
                      nullable: true
                      type: string
                    since:
                      description: When it was first reported.
                      format: date-time
                      nullable: true
                      type: string
                    waitsForNode:
                      description: The node whose return from maintenance it waits
                        for.
                      nullable: true
                      type: string
                  required:
                  - message
                  - needsAction
                  - reason
                  type: object
                type: array
              bootID:
                description: The node's bootID when the claim was first Ready.
                nullable: true
                type: string
              conditions:
                default: []
                description: Admitted, Cordoned, Drained, Ready and Stalled.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
              firstBlocker:
                description: What holds the claim up, in a few words.
                nullable: true
                type: string
              firstReadyAt:
                description: When the claim was first Ready.
                format: date-time
                nullable: true
                type: string
              nodeUID:
                description: The Node that the claim is bound to. Another Node of
                  the same name is left alone.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              outages:
                description: The workloads that the drain takes below their floors.
                  Each is listed before that happens.
                items:
                  properties:
                    effect:
                      description: 'Down: no pod is available. Degraded: fewer are
                        than its floor.'
                      enum:
                      - Down
                      - Degraded
                      type: string
                    message:
                      description: What happens, and why.
                      type: string
                    pod:
                      description: The first of its pods whose leaving has this effect,
                        as namespace/name.
                      type: string
                    workload:
                      description: Its kind, namespace and name.
                      type: string
                  required:
                  - effect
                  - message
                  - pod
                  - workload
                  type: object
                type: array
              phase:
                description: A summary for people. Scripts wait on conditions.
                enum:
                - Planned
                - Queued
                - Cordoned
                - Draining
                - Ready
                - Returning
                - Released
                - null
                nullable: true
                type: string
              pods:
                description: The node's pods, counted.
                nullable: true
                properties:
                  remaining:
                    description: Pods that have to leave and are not gone yet.
                    format: uint32
                    minimum: 0
                    type: integer
                  skipped:
                    description: 'Pods that stay: DaemonSet, mirror and finished pods,
                      and those that a rule skips.'
                    format: uint32
                    minimum: 0
                    type: integer
                  total:
                    description: Pods that had to leave, gone or not.
                    format: uint32
                    minimum: 0
                    type: integer
                required:
                - remaining
                - skipped
                - total
                type: object
              queuedSince:
                description: Since when the claim has waited in a queue that is open.
                format: date-time
                nullable: true
                type: string
              replicaCounts:
                description: The sizes of workloads whose owners state none, for as
                  long as the claim needs them.
                items:
                  properties:
                    replicas:
                      description: How many pods it had.
                      format: uint32
                      minimum: 0
                      type: integer
                    uid:
                      description: The UID of the pods' owner.
                      type: string
                    workload:
                      description: Its kind, namespace and name.
                      type: string
                  required:
                  - replicas
                  - uid
                  - workload
                  type: object
                type: array
              yieldedTo:
                description: The UIDs of the claims for whose sake it gave its node
                  back. It stays queued until they have ended.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: NodeMaintenance
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [list, watch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances/status, maintenancepolicies/status, machines/status], verbs: [patch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances, machines], verbs: [patch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances], verbs: [create, delete]}
- {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch, delete]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [machines.drydock.dev], verbs: [get]}
---
# Source: drydock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock-admin
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods, namespaces, services, persistentvolumeclaims, persistentvolumes, resourcequotas, events], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, list, watch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [create, update, patch, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
# Source: drydock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock-maintainer
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods, namespaces, services, persistentvolumeclaims, persistentvolumes, resourcequotas, events], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, list, watch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances], verbs: [create, update, patch, delete]}
---
# Source: drydock/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock-viewer
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods, namespaces, services, persistentvolumeclaims, persistentvolumes, resourcequotas, events], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, list, watch]}

---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drydock
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drydock}
subjects:
- {kind: ServiceAccount, name: drydock, namespace: "drydock-system"}
---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drydock
  namespace: "drydock-system"
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drydock
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drydock
  namespace: "drydock-system"
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drydock}
subjects:
- {kind: ServiceAccount, name: drydock, namespace: "drydock-system"}
---
# Source: drydock/templates/operator-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drydock
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drydock}
subjects:
- {kind: ServiceAccount, name: drydock, namespace: "drydock-system"}

---
# Source: drydock/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drydock
  namespace: "drydock-system"
  labels:
    app.kubernetes.io/name: drydock
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: drydock
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drydock
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: drydock
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Cordoned nodes don't count, so the replicas share a node when only one is left.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: drydock
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: drydock
        image: "localhost/drydock:0.1.0"
        imagePullPolicy: IfNotPresent
        args:
        - run
        - --listen=:8080
        - --log-format=json
        - --log-level=info
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 20m
            memory: 64Mi
        ports:
        - {name: metrics, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 5
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
