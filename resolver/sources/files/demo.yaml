# The cluster that --demo serves: a small shop, with the cases that tools tend to get wrong.
apiVersion: v1
kind: List
items:

# Two nodes, and a Service's address.
- apiVersion: v1
  kind: Node
  metadata: {name: node-1, uid: 5e8adea6-a033-5359-93bd-517d2842a78f}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.1}
- apiVersion: v1
  kind: Node
  metadata: {name: node-2, uid: 4ca3d99a-a4b0-555c-a655-516c31b921f3}
  status:
    addresses:
    - {type: InternalIP, address: 192.0.2.2}
- apiVersion: v1
  kind: Service
  metadata: {name: checkout, uid: 2f1a5ff4-0bb7-5d52-b487-c8e23c7bbd8c, namespace: shop}
  spec:
    clusterIP: 10.96.0.10
    clusterIPs: [10.96.0.10]
    ports:
    - {port: 80}

# The plain case, with two address families and a sidecar among the init containers.
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: checkout, uid: 47cf3c21-ea9f-563d-bb20-6eb842de459a, namespace: shop}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: checkout-7d9f8b6c5d
    uid: 535474fc-422f-53fb-9951-bf450b39fe01
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: Deployment, name: checkout, uid: 47cf3c21-ea9f-563d-bb20-6eb842de459a,
      controller: true}
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-7d9f8b6c5d-x2k4p
    uid: b523f878-a1e4-5fa8-8c92-b7a1a81b4856
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: checkout-7d9f8b6c5d, uid: 535474fc-422f-53fb-9951-bf450b39fe01,
      controller: true}
    labels: {app: checkout, version: v2, pod-template-hash: 7d9f8b6c5d}
  spec:
    nodeName: node-1
    containers:
    - name: app
      image: registry.example/app:1
      ports:
      - {containerPort: 8080}
    initContainers:
    - name: proxy
      image: registry.example/proxy:1
      ports:
      - {containerPort: 15090}
      restartPolicy: Always
    serviceAccountName: checkout
  status:
    phase: Running
    startTime: '2026-12-01T10:00:00Z'
    hostIP: 192.0.2.1
    podIP: 10.8.0.11
    podIPs:
    - {ip: 10.8.0.11}
    - {ip: 'fd00:8::11'}
    containerStatuses:
    - {name: app, containerID: 'containerd://c7761e58969f7edd498186641b2021e8477e1bcd230de4cf3435242da4a40d14'}
- apiVersion: v1
  kind: Pod
  metadata:
    name: checkout-7d9f8b6c5d-m9q7z
    uid: b771bdba-b68f-5a9f-b2d9-e645a02a14c9
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: checkout-7d9f8b6c5d, uid: 535474fc-422f-53fb-9951-bf450b39fe01,
      controller: true}
    labels: {app: checkout, version: v2, pod-template-hash: 7d9f8b6c5d}
  spec:
    nodeName: node-2
    containers:
    - name: app
      image: registry.example/app:1
      ports:
      - {containerPort: 8080}
    serviceAccountName: checkout
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.2, podIP: 10.8.0.12}

# OpenShift leaves `controller` out of the reference to the ReplicationController.
- apiVersion: apps.openshift.io/v1
  kind: DeploymentConfig
  metadata: {name: billing, uid: 9c12801c-3447-5946-b07e-8add1007f890, namespace: shop}
- apiVersion: v1
  kind: ReplicationController
  metadata:
    name: billing-3
    uid: f9479c51-0108-5b64-b37e-ccb7a4455434
    namespace: shop
    ownerReferences:
    - {apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, name: billing, uid: 9c12801c-3447-5946-b07e-8add1007f890,
      controller: true}
- apiVersion: v1
  kind: Pod
  metadata:
    name: billing-3-h8w2n
    uid: fe33be27-663f-5033-8e62-8d35abfa43b9
    namespace: shop
    ownerReferences:
    - {apiVersion: v1, kind: ReplicationController, name: billing-3, uid: f9479c51-0108-5b64-b37e-ccb7a4455434}
  spec:
    nodeName: node-1
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 10.8.0.21}

# A CronJob's run, and a Job whose name only looks like one.
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: backup, uid: 69afdb9c-f7a7-5de6-a2b1-afd2f131d944, namespace: shop}
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: backup-29412345
    uid: c7eee0a8-d766-5151-bae9-2cc71249f097
    namespace: shop
    ownerReferences:
    - {apiVersion: batch/v1, kind: CronJob, name: backup, uid: 69afdb9c-f7a7-5de6-a2b1-afd2f131d944,
      controller: true}
- apiVersion: v1
  kind: Pod
  metadata:
    name: backup-29412345-t5v8c
    uid: 3ef3fc29-1c3a-5de2-a409-48b50ca508fe
    namespace: shop
    ownerReferences:
    - {apiVersion: batch/v1, kind: Job, name: backup-29412345, uid: c7eee0a8-d766-5151-bae9-2cc71249f097,
      controller: true}
  spec:
    nodeName: node-1
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 10.8.0.31}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: db-migrate, uid: 40bce12d-f646-58d9-9d44-b025980f9a9f, namespace: shop}
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-migrate-r4j6b
    uid: 5e3f1353-5a13-5428-ac88-e0844319ee62
    namespace: shop
    ownerReferences:
    - {apiVersion: batch/v1, kind: Job, name: db-migrate, uid: 40bce12d-f646-58d9-9d44-b025980f9a9f,
      controller: true}
  spec:
    nodeName: node-1
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Succeeded, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 10.8.0.32}

# An operator's StatefulSet, whose pod has taken over a finished pod's address.
- apiVersion: db.example/v1
  kind: Database
  metadata: {name: orders, uid: 3e20b094-c40e-5f62-8224-159d8c1ed7e7, namespace: shop}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: orders-db
    uid: 781bffd1-b37b-5f85-bb1d-1987c62dcf12
    namespace: shop
    ownerReferences:
    - {apiVersion: db.example/v1, kind: Database, name: orders, uid: 3e20b094-c40e-5f62-8224-159d8c1ed7e7,
      controller: true}
- apiVersion: v1
  kind: Pod
  metadata:
    name: orders-db-0
    uid: 6811d3e5-c433-5da3-ba39-1cb90d4533d1
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: StatefulSet, name: orders-db, uid: 781bffd1-b37b-5f85-bb1d-1987c62dcf12,
      controller: true}
  spec:
    nodeName: node-2
    containers:
    - name: postgres
      image: registry.example/postgres:1
      ports:
      - {containerPort: 5432}
  status: {phase: Running, startTime: '2026-12-01T11:00:00Z', hostIP: 192.0.2.2, podIP: 10.8.0.41}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: report-20261201, uid: 514121ce-c1e4-54d1-8ef2-9ec96aabdadc, namespace: shop}
- apiVersion: v1
  kind: Pod
  metadata:
    name: report-20261201-k2d9f
    uid: 582dad9b-8d2c-5c7d-a234-46679f048a15
    namespace: shop
    ownerReferences:
    - {apiVersion: batch/v1, kind: Job, name: report-20261201, uid: 514121ce-c1e4-54d1-8ef2-9ec96aabdadc,
      controller: true}
  spec:
    nodeName: node-2
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status:
    phase: Succeeded
    startTime: '2026-12-01T10:00:00Z'
    hostIP: 192.0.2.2
    podIP: 10.8.0.41
    containerStatuses:
    - name: app
      state:
        terminated: {exitCode: 0, startedAt: '2026-12-01T10:00:02Z', finishedAt: '2026-12-01T10:40:00Z'}

# The controller wins over an untagged owner that is listed before it.
- apiVersion: argoproj.io/v1alpha1
  kind: Rollout
  metadata: {name: storefront, uid: f7402dea-45a6-5e13-aa43-6cc8f9790c4e, namespace: shop}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: storefront-6b86f55c9f
    uid: d18f0011-b3d1-56b9-b207-be597606162a
    namespace: shop
    ownerReferences:
    - {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: storefront, uid: f7402dea-45a6-5e13-aa43-6cc8f9790c4e,
      controller: true}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: storefront-legacy, uid: baee47e6-4dbb-55c0-a2b2-337ec554ac7c, namespace: shop}
- apiVersion: v1
  kind: Pod
  metadata:
    name: storefront-6b86f55c9f-w7p3s
    uid: 1168dabc-93a3-5325-89ec-7f660bce6492
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: storefront-legacy, uid: baee47e6-4dbb-55c0-a2b2-337ec554ac7c}
    - {apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6b86f55c9f, uid: d18f0011-b3d1-56b9-b207-be597606162a,
      controller: true}
    labels: {rollouts-pod-template-hash: 6b86f55c9f}
  spec:
    nodeName: node-1
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 10.8.0.51}

# The ReplicaSet is missing, but the template hash gives the Deployment's name.
- apiVersion: v1
  kind: Pod
  metadata:
    name: search-84c6d7f9b5-b6n4x
    uid: a8284aae-99ff-502e-876b-7f9579b11298
    namespace: shop
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: search-84c6d7f9b5, uid: cfef380a-70d6-5d53-8890-c440bc388e9a,
      controller: true}
    labels: {pod-template-hash: 84c6d7f9b5}
  spec:
    nodeName: node-1
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 10.8.0.61}

# A hostNetwork pod answers only for its port.
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: node-exporter, uid: 2abb8a90-bc72-52bf-bdf1-c4bba07c156e, namespace: monitoring}
- apiVersion: v1
  kind: Pod
  metadata:
    name: node-exporter-f3g5h
    uid: 8b700157-b779-5912-a50d-1045b910e996
    namespace: monitoring
    ownerReferences:
    - {apiVersion: apps/v1, kind: DaemonSet, name: node-exporter, uid: 2abb8a90-bc72-52bf-bdf1-c4bba07c156e,
      controller: true}
  spec:
    nodeName: node-1
    containers:
    - name: exporter
      image: registry.example/exporter:1
      ports:
      - {containerPort: 9100, hostPort: 9100}
    hostNetwork: true
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.1, podIP: 192.0.2.1}

# A static pod's Node is no workload.
- apiVersion: v1
  kind: Pod
  metadata:
    name: haproxy-node-2
    uid: 1f263463-52c9-5b86-92ee-e9c6a10fdd19
    namespace: kube-system
    ownerReferences:
    - {apiVersion: v1, kind: Node, name: node-2, uid: 4ca3d99a-a4b0-555c-a655-516c31b921f3, controller: true}
    annotations: {kubernetes.io/config.mirror: 2510c39011c5be704182423e3a695e91}
  spec:
    nodeName: node-2
    containers:
    - {name: app, image: 'registry.example/app:1'}
  status: {phase: Running, startTime: '2026-12-01T10:00:00Z', hostIP: 192.0.2.2, podIP: 10.8.0.71}
