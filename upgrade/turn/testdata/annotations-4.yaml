monok8s.io/turn: '{"for":"default/up-cp-1","since":"2027-01-15T08:00:00Z","cordoned":true,"drained":true}'
monok8s.io/turn-request: '{"key":"by-hand-1","version":"v1.36.3-r1"}'
monok8s.io/turn-answer: '{"key":"by-hand-1","message":"too far","refused":true}'
monok8s.io/upgrading: "true"
monok8s.io/addons-ordered: v1.37.2
monok8s.io/addons-done: v1.36.3
monok8s.io/remove-member: cp-2
monok8s.io/remove-member-failed: no quorum
