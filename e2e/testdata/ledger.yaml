# A real database that writes all the time. Its program is in a folder of the node.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: ledger
          image: registry.example.test/shop/site:1
          args:
            - repeat
            - >-
              pragma journal_mode = wal; pragma wal_autocheckpoint = 50;
              create table if not exists sales (id integer primary key, item blob unique);
              insert into sales (item) values (randomblob(2000));
            - /sqlite/ld.so
            - --library-path
            - /sqlite
            - /sqlite/sqlite3
            - -cmd
            - .timeout 60000
            - /data/ledger.db
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: sqlite, mountPath: /sqlite}
      volumes:
        - {name: sqlite, hostPath: {path: /var/lib/sqlite, type: Directory}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
