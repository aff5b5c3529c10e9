# Recorded by nox-layers.
version: 1
interactions:
- request:
    method: POST
    uri: http://shop.test/orders?api_key=SCRUBBED
    headers:
      Content-Type:
      - application/json
      Authorization:
      - SCRUBBED
    body: '{"item": "thé", "count": 1}'
  response:
    status:
      code: 201
      message: Created
    headers:
      Set-Cookie:
      - a=SCRUBBED; Path=/
      - b=SCRUBBED
    body:
      string: '{"id": 7}'
    http_version: HTTP/1.1
- request:
    method: GET
    uri: http://shop.test/old
    headers: {}
    body: null
  response:
    status:
      code: 200
      message: OK
    headers: {}
    body:
      string: 'two

        lines é'
    url: http://shop.test/new
- request:
    method: PUT
    uri: http://shop.test/logo
    headers: {}
    body: !!binary |
      /wA=
  response:
    status:
      code: 200
      message: OK
    headers: {}
    body:
      string: !!binary |
        iVBORwA=
