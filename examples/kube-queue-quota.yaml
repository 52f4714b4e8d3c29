# One CPU and 1Gi for the suspended jobs of namespace default.
apiVersion: scheduling.sigs.k8s.io/v1beta1
kind: ElasticQuotaTree
metadata:
  name: elasticquotatree
  namespace: kube-system
spec:
  root:
    name: root
    max: {cpu: 1, memory: 1Gi}
    min: {cpu: 1, memory: 1Gi}
    children:
    - name: child-1
      max: {cpu: 1, memory: 1Gi}
      namespaces: [default]
