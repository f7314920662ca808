# Creating this changes nothing. Deleting it drains worker-6, waits until someone has shut it down, and removes its Node.
# With onDelete: Terminate, drydock destroys the instance itself.
apiVersion: drydock.dev/v1alpha1
kind: Machine
metadata:
  name: worker-6
spec:
  nodeName: worker-6
  onDelete: Wait
