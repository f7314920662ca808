drydock_enter_name: "{{ drydock_node }}.{{ drydock_requestor }}"

# An earlier run's claim that is deleted but not gone, and what its returnWhen waits for.
drydock_enter_returning: >-
  {{ drydock_enter_earlier.resources | default([]) | selectattr('metadata.deletionTimestamp', 'defined')
     | first | default({}) }}
drydock_enter_awaited: >-
  {%- if drydock_enter_returning.status.firstBlocker | default('') == 'returnWhen' -%}
    {{ drydock_enter_returning.status.conditions | selectattr('type', '==', 'Ready') | map(attribute='message') | first ~ ' ' -}}
    That is: kubectl patch nodemaintenances.drydock.dev {{ drydock_enter_name }} --type=merge -p '{"spec":{"returnWhen":null}}'
  {%- endif -%}

# The claim as last read, and its conditions for the present spec. Empty if it was deleted or replaced.
drydock_enter_claim: >-
  {{ drydock_enter_read.resources | default([])
     | selectattr('metadata.uid', '==', drydock_enter_applied.result.metadata.uid)
     | rejectattr('metadata.deletionTimestamp', 'defined') | first | default({}) }}
drydock_enter_status: "{{ drydock_enter_claim.status | default({}) }}"
drydock_enter_conditions: >-
  {{ drydock_enter_status.conditions | default([])
     | selectattr('observedGeneration', '==', drydock_enter_claim.metadata.generation | default(0)) | list }}

drydock_enter_waited: "{{ now().timestamp() - drydock_enter_began | float }}"

# Ready, Waiting, or why it never will be Ready.
drydock_enter_verdict: >-
  {%- set conditions = drydock_enter_conditions -%}
  {%- set holding = conditions | selectattr('status', '==', 'True') | list -%}
  {%- set blockers = drydock_enter_status.blockers | default([]) if conditions else [] -%}
  {%- if drydock_enter_read.resources is defined and not drydock_enter_claim -%}
    its NodeMaintenance was deleted
  {%- elif holding | selectattr('type', '==', 'Ready') | list -%}
    Ready
  {%- elif blockers | selectattr('reason', 'in', ['Unmanaged', 'LocalData']) | list -%}
    some pods need a consent in drydock_drain
  {%- elif holding | selectattr('reason', 'in', ['NodeNotFound', 'NodeReplaced', 'InvalidSpec', 'ForceForbidden']) | list
      or drydock_enter_status.phase | default('') == 'Released' -%}
    the claim cannot go on
  {%- elif drydock_enter_claim and not conditions
      and drydock_enter_claim.metadata.generation == drydock_enter_applied.result.metadata.generation
      and drydock_enter_waited | float > drydock_operator_timeout | int -%}
    no drydock operator answers
  {%- elif drydock_enter_waited | float > drydock_timeout | int -%}
    timed out after {{ drydock_timeout }} s
  {%- elif drydock_give_up | bool -%}
    the play gave up
  {%- else -%}
    Waiting
  {%- endif -%}

# A Stalled message ends with the first blocker, which the list has too.
drydock_enter_findings: >-
  {%- set lines = [] -%}
  {%- set blockers = drydock_enter_status.blockers | default([]) -%}
  {%- for condition in drydock_enter_conditions
      if [condition.type, condition.status] in [['Admitted', 'False'], ['Stalled', 'True']] -%}
    {%- if not blockers or blockers[0].message not in condition.message -%}
      {%- set _ = lines.append(condition.message) -%}
    {%- elif condition.reason == 'TimedOut' -%}
      {%- set _ = lines.append(condition.message.split('. ')[0] ~ '.') -%}
    {%- endif -%}
  {%- endfor -%}
  {%- for blocker in blockers -%}
    {%- set _ = lines.append(blocker.reason ~ ' ' ~ blocker.pod | default(blocker.object | default('')) ~ ': ' ~ blocker.message) -%}
  {%- endfor -%}
  {{ lines | unique | list }}
