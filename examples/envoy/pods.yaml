# A snapshot whose pods have loopback addresses, to try the recipes on one Linux machine.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: frontend, namespace: shop, uid: frontend-uid}
---
apiVersion: v1
kind: Pod
metadata:
  name: frontend-0
  namespace: shop
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: frontend, uid: frontend-uid, controller: true}
spec:
  containers:
  - {name: web}
status: {phase: Running, podIP: 127.0.0.11}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gateway, namespace: shop, uid: gateway-uid}
---
apiVersion: v1
kind: Pod
metadata:
  name: gateway-0
  namespace: shop
  labels: {app: gateway}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: gateway, uid: gateway-uid, controller: true}
spec:
  containers:
  - {name: envoy}
status: {phase: Running, podIP: 127.0.0.12}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: checkout, namespace: shop, uid: checkout-uid}
---
apiVersion: v1
kind: Pod
metadata:
  name: checkout-0
  namespace: shop
  labels: {app: checkout}
  ownerReferences:
  - {apiVersion: apps/v1, kind: StatefulSet, name: checkout, uid: checkout-uid, controller: true}
spec:
  containers:
  - {name: metrics}
  - {name: app, ports: [{containerPort: 8080}]}
status: {phase: Running, podIP: 127.0.0.13}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: shop}
spec:
  selector: {app: gateway}
  ports: [{port: 80, targetPort: 10000}]
---
apiVersion: v1
kind: Service
metadata: {name: checkout, namespace: shop}
spec:
  selector: {app: checkout}
  ports: [{port: 80, targetPort: 8080}]
