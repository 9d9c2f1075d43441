apiVersion: v2
name: till
description: An ordinary chart, which knows nothing of monok8s
version: 1.0.0
