# Where the head keeps results, so that they outlive the cluster. Not needed with an s3:// URI.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distopt-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
