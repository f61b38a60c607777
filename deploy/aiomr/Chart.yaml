apiVersion: v2
name: aiomr
description: An aiomr coordinator and its workers
version: 0.1.0
appVersion: 0.1.0
