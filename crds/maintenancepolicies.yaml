---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          Limits how many of a set of nodes may be out of service, and when. A node goes
          only when every policy that selects it agrees.
        properties:
          spec:
            description: Limits that bind every claim on the selected nodes.
            properties:
              drain:
                description: >-
                  Defaults for claims on these nodes. Where policies overlap, the more cautious
                  value wins.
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
              forbidForce:
                default: false
                description: "Refuse claims that have a Delete rule or onTimeout: Force."
                type: boolean
              maxUnavailable:
                description: "How many of them may be out at once: a number, or a percentage that is rounded up. Default: 25%."
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a number of nodes without quotes, such as 2, or a percentage up to 100%
                  rule: "type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^(100|[0-9]{1,2})%$')"
              nodeSelector:
                description: "The nodes that the policy covers. Left out: all."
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
              paused:
                default: false
                description: Admit no more nodes. Work that has begun goes on.
                type: boolean
              quarantine:
                default: false
                description: Cordon a node that has the StartFailures condition, within this policy's limits.
                type: boolean
              topologyKey:
                description: A node label. If set, only nodes that share one value of it are out at a time.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              windows:
                description: "When nodes may be admitted. Left out: at any time. Work that has begun goes on after a window closes."
                items:
                  properties:
                    days:
                      description: "The days on which the window opens. Left out: every day."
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
                      description: When it closes, as "HH:MM". If that is not after start, it is on the next day.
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
                      description: "An IANA zone such as Europe/Berlin. Default: UTC."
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
              inMaintenance:
                default: 0
                description: Nodes with an admitted claim.
                format: uint32
                minimum: 0.0
                type: integer
              maxUnavailable:
                default: 0
                description: The limit, as a number of nodes.
                format: uint32
                minimum: 0.0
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
                minimum: 0.0
                type: integer
              queued:
                default: 0
                description: Nodes with a claim that waits to be admitted.
                format: uint32
                minimum: 0.0
                type: integer
              state:
                default: ""
                description: Open, Paused, OutsideWindow or InvalidPolicy.
                type: string
              unavailable:
                default: 0
                description: Nodes that are in maintenance, cordoned by anyone, or not Ready.
                format: uint32
                minimum: 0.0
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
