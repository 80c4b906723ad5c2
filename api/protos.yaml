file:
  - name: rollcall/v1/ingest.proto
    package: rollcall.v1
    messageType:
      - name: SubmitRequest
        field:
          - name: tag
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_UINT64
            jsonName: tag
          - name: entry
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: entry
      - name: SubmitResponse
        field:
          - name: tag
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_UINT64
            jsonName: tag
          - name: accepted
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_MESSAGE
            typeName: .rollcall.v1.Accepted
            oneofIndex: 0
            jsonName: accepted
          - name: included
            number: 3
            label: LABEL_OPTIONAL
            type: TYPE_MESSAGE
            typeName: .rollcall.v1.Included
            oneofIndex: 0
            jsonName: included
          - name: refused
            number: 4
            label: LABEL_OPTIONAL
            type: TYPE_MESSAGE
            typeName: .rollcall.v1.Refused
            oneofIndex: 0
            jsonName: refused
        oneofDecl:
          - name: answer
      - name: Accepted
      - name: Included
        field:
          - name: index
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_UINT64
            jsonName: index
          - name: path
            number: 2
            label: LABEL_REPEATED
            type: TYPE_BYTES
            jsonName: path
          - name: checkpoint
            number: 3
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: checkpoint
      - name: Refused
        field:
          - name: reason
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_ENUM
            typeName: .rollcall.v1.RefusalReason
            jsonName: reason
          - name: message
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_STRING
            jsonName: message
      - name: WatchNoncesRequest
      - name: WatchNoncesResponse
        field:
          - name: checkpoint
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: checkpoint
          - name: nonce_index
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_UINT64
            oneofIndex: 0
            jsonName: nonceIndex
            proto3Optional: true
        oneofDecl:
          - name: _nonce_index
      - name: LookupRequest
        field:
          - name: ticket
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_MESSAGE
            typeName: .rollcall.v1.Ticket
            oneofIndex: 0
            jsonName: ticket
          - name: entry_id
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            oneofIndex: 0
            jsonName: entryId
          - name: approvals_of
            number: 3
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            oneofIndex: 0
            jsonName: approvalsOf
        oneofDecl:
          - name: subject
      - name: Ticket
        field:
          - name: instance
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: instance
          - name: number
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_UINT64
            jsonName: number
      - name: LookupResponse
        field:
          - name: status
            number: 1
            label: LABEL_OPTIONAL
            type: TYPE_ENUM
            typeName: .rollcall.v1.LookupStatus
            jsonName: status
          - name: entry
            number: 2
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: entry
          - name: enrolment
            number: 3
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: enrolment
          - name: declaration
            number: 4
            label: LABEL_OPTIONAL
            type: TYPE_BYTES
            jsonName: declaration
          - name: blobs
            number: 5
            label: LABEL_REPEATED
            type: TYPE_BYTES
            jsonName: blobs
          - name: approvals
            number: 6
            label: LABEL_REPEATED
            type: TYPE_BYTES
            jsonName: approvals
    enumType:
      - name: RefusalReason
        value:
          - name: REFUSAL_REASON_UNSPECIFIED
            number: 0
          - name: REFUSAL_REASON_INVALID
            number: 1
          - name: REFUSAL_REASON_UNAUTHORIZED
            number: 2
          - name: REFUSAL_REASON_UNKNOWN_REFERENCE
            number: 3
          - name: REFUSAL_REASON_STALE
            number: 4
          - name: REFUSAL_REASON_UNAVAILABLE
            number: 5
      - name: LookupStatus
        value:
          - name: LOOKUP_STATUS_UNSPECIFIED
            number: 0
          - name: LOOKUP_STATUS_FOUND
            number: 1
          - name: LOOKUP_STATUS_PENDING
            number: 2
          - name: LOOKUP_STATUS_NEVER_ISSUED
            number: 3
    service:
      - name: IngestService
        method:
          - name: Submit
            inputType: .rollcall.v1.SubmitRequest
            outputType: .rollcall.v1.SubmitResponse
            clientStreaming: true
            serverStreaming: true
          - name: WatchNonces
            inputType: .rollcall.v1.WatchNoncesRequest
            outputType: .rollcall.v1.WatchNoncesResponse
            serverStreaming: true
          - name: Lookup
            inputType: .rollcall.v1.LookupRequest
            outputType: .rollcall.v1.LookupResponse
    options:
      goPackage: github.com/rollcall-log/rollcall/proto/rollcall/v1;rollcallv1
    syntax: proto3
    bufExtension:
      isImport: false
      isSyntaxUnspecified: false
