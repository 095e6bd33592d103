AWSTemplateFormatVersion: '2010-09-09'
Transform: AWS::Serverless-2016-10-31
Description: Judgestack, LLM judges for live traces

Parameters:
  FastModel:
    Type: String
    Default: ''
    Description: The model of the fast tier, as provider/name. Empty means Claude Haiku on Bedrock, in this geography.
  MediumModel:
    Type: String
    Default: ''
    Description: The model of the medium tier. Empty means Claude Sonnet on Bedrock.
  MaxModel:
    Type: String
    Default: ''
    Description: The model of the max tier. Empty means Claude Opus on Bedrock.
  Models:
    Type: String
    Default: ''
    MaxLength: 2000
    Description: More endpoints and models, as JSON (docs/models.md). Keys go in the ProviderKeys secret, not here.
  ScoringInstances:
    Type: String
    Default: '2'
    AllowedValues: ['2', '10', '50', '250', '1000']
    Description: The most score functions at once. Each has up to 125 model calls in flight. Check Lambda's quota first.
  RequestsPerSecond:
    Type: Number
    Default: 500
    MinValue: 1
    Description: The API's throttle, for each route and all callers together.
  RetentionDays:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The age at which trace text expires. 0 keeps it.
  SessionIdleSeconds:
    Type: Number
    Default: 900
    MinValue: 1
    Description: The silence after which a session is judged.
  OtlpEndpoint:
    Type: String
    Default: ''
    Description: An OTLP/HTTP address that every verdict is pushed to. Empty pushes nothing.
  MailFrom:
    Type: String
    Default: ''
    Description: An address verified in SES, from which alerts are mailed. Empty turns mail off.
  AllowPrivateWebhooks:
    Type: String
    Default: 'false'
    AllowedValues: ['true', 'false']
    Description: Whether alerts may post to private addresses.

Rules:
  ClaudeStaysInThisGeography:
    RuleCondition: !Equals [!Ref FastModel, '']
    Assertions:
      - AssertDescription: >-
          Claude has no Bedrock profile that keeps text in this Region's geography. Set FastModel, for example to
          bedrock/global.anthropic.claude-haiku-5-5, which may process text in any Region.
        Assert: !Contains
          - [us-east-1, us-east-2, us-west-1, us-west-2, us-gov-east-1, us-gov-west-1, ca-central-1, ca-west-1,
             eu-central-1, eu-central-2, eu-north-1, eu-south-1, eu-south-2, eu-west-1, eu-west-2, eu-west-3,
             ap-northeast-1, ap-northeast-3, ap-southeast-2, ap-southeast-4]
          - !Ref AWS::Region

# A new account may run 10 functions at once. By default the queues and the tick take 7, and leave the API the rest.
# A Number parameter resolves to text, which ministack cannot compare with a count.
Mappings:
  Instances:
    '2': {Score: 2, Fanout: 2, Alerts: 2}
    '10': {Score: 10, Fanout: 10, Alerts: 5}
    '50': {Score: 50, Fanout: 50, Alerts: 10}
    '250': {Score: 250, Fanout: 250, Alerts: 50}
    '1000': {Score: 1000, Fanout: 1000, Alerts: 100}

Conditions:
  SendsMail: !Not [!Equals [!Ref MailFrom, '']]

Globals:
  Function:
    CodeUri: functions/
    Runtime: python3.14
    Architectures: [arm64]
    Layers: [!Ref SharedLayer]
    MemorySize: 1024
    Timeout: 29
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        # Empty when deployed. `sam local invoke --env-vars` can set only variables that are declared.
        JUDGESTACK_AWS_STAND_IN: ''
        OPENAI_BASE_URL: ''
        JUDGESTACK_TABLE: !Ref Table
        JUDGESTACK_BUCKET: !Ref Bucket
        JUDGESTACK_TRACES_QUEUE_URL: !Ref TracesQueue
        JUDGESTACK_SCORING_QUEUE_URL: !Ref ScoringQueue
        JUDGESTACK_ALERTS_QUEUE_URL: !Ref AlertsQueue
        JUDGESTACK_ADMIN_KEY_SECRET: !Ref AdminKey
        JUDGESTACK_PROVIDER_KEYS_SECRET: !Ref ProviderKeys
        JUDGESTACK_FAST_MODEL: !Ref FastModel
        JUDGESTACK_MEDIUM_MODEL: !Ref MediumModel
        JUDGESTACK_MAX_MODEL: !Ref MaxModel
        JUDGESTACK_MODELS: !Ref Models
        JUDGESTACK_RETENTION_DAYS: !Ref RetentionDays
        JUDGESTACK_SESSION_IDLE_SECONDS: !Ref SessionIdleSeconds
        JUDGESTACK_OTLP_ENDPOINT: !Ref OtlpEndpoint
        JUDGESTACK_MAIL_FROM: !Ref MailFrom
        JUDGESTACK_ALLOW_PRIVATE_WEBHOOKS: !Ref AllowPrivateWebhooks

Resources:
  SharedLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: layers/shared/
      CompatibleRuntimes: [python3.14]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete
    Metadata:
      BuildMethod: makefile
      BuildArchitecture: arm64

  Api:
    Type: AWS::Serverless::HttpApi
    Properties:
      AccessLogSettings:
        DestinationArn: !GetAtt Logs.Arn
        Format: '{"request_id":"$context.requestId","gatewayRoute":"$context.routeKey","gatewayStatus":"$context.status"}'
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref RequestsPerSecond

  CrudFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: crud.app.handler
      Environment:
        Variables:
          JUDGESTACK_TRACES_DEAD_LETTER_URL: !Ref TracesDeadLetters
          JUDGESTACK_SCORING_DEAD_LETTER_URL: !Ref ScoringDeadLetters
          JUDGESTACK_ALERTS_DEAD_LETTER_URL: !Ref AlertsDeadLetters
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
              Resource: [!GetAtt TracesDeadLetters.Arn, !GetAtt ScoringDeadLetters.Arn, !GetAtt AlertsDeadLetters.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AdminKey]
      Events:
        EveryOtherRoute:
          Type: HttpApi
          Properties: {ApiId: !Ref Api}

  EvaluateFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: evaluate.app.handler
      Policies:
        - !Ref BedrockPolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt ScoringQueue.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AdminKey, !Ref ProviderKeys]
      Events:
        Evaluate:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/judges/{judge_id}/evaluate'}
        Try:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/try'}
        Explain:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/verdicts/{verdict_id}/explain'}
        CheckModels:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/models/check'}

  IngestFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: ingest.app.handler
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AdminKey]
      Events:
        Verdicts:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/judges/{judge_id}/verdicts'}
        Traces:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/traces'}
        Logs:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: POST, Path: '/v1/logs'}

  StratixFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: stratix.app.handler
      MemorySize: 1769
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AdminKey]
      Events:
        Everything:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: '/api/v1/{proxy+}'}

  DashboardFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: dashboard.app.handler
      Policies:
        - !Ref BedrockPolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref AdminKey, !Ref ProviderKeys]
      Events:
        Root:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: '/'}
        Home:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: GET, Path: '/app'}
        Pages:
          Type: HttpApi
          Properties: {ApiId: !Ref Api, Method: ANY, Path: '/app/{proxy+}'}

  # The three queue functions send work to their own queues, as when a job starts another. Each such chain ends by
  # itself, and Lambda's loop detection would drop its sixteenth message.
  FanoutFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: fanout.app.handler
      RecursiveLoop: Allow
      Timeout: 120
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt TracesQueue.Arn
            BatchSize: 25
            FunctionResponseTypes: [ReportBatchItemFailures]
            MaximumBatchingWindowInSeconds: 2
            ScalingConfig: {MaximumConcurrency: !FindInMap [Instances, !Ref ScoringInstances, Fanout]}

  ScoreFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: score.app.handler
      RecursiveLoop: Allow
      Timeout: 150
      Environment:
        Variables: {JUDGESTACK_MANY_CALLS: 'true'}
      Policies:
        - !Ref BedrockPolicy
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
            - Effect: Allow
              Action: secretsmanager:GetSecretValue
              Resource: [!Ref ProviderKeys]
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt ScoringQueue.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            MaximumBatchingWindowInSeconds: 5
            ScalingConfig: {MaximumConcurrency: !FindInMap [Instances, !Ref ScoringInstances, Score]}

  AlertsFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: alerts.app.handler
      RecursiveLoop: Allow
      Timeout: 60
      Environment:
        Variables:
          JUDGESTACK_PUBLIC_URL: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt AlertsQueue.Arn]
            - Effect: Allow
              Action: [s3:GetObject, s3:ListBucket]
              Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/slices/*']
            - !If
              - SendsMail
              - Effect: Allow
                Action: [ses:SendEmail, ses:SendRawEmail]
                Resource:
                  - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*
                  - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:configuration-set/*
                Condition: {StringEquals: {'ses:FromAddress': !Ref MailFrom}}
              - !Ref AWS::NoValue
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt AlertsQueue.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !FindInMap [Instances, !Ref ScoringInstances, Alerts]}

  TickFunction:
    Type: AWS::Serverless::Function
    Properties:
      Handler: tick.app.handler
      MemorySize: 512
      Timeout: 55
      Policies:
        - Statement:
            - Effect: Allow
              Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
              Resource: [!GetAtt Table.Arn, !Sub '${Table.Arn}/index/timeline']
            - Effect: Allow
              Action: sqs:SendMessage
              Resource: [!GetAtt TracesQueue.Arn, !GetAtt ScoringQueue.Arn, !GetAtt AlertsQueue.Arn]
      Events:
        EachMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}

  # An inference profile routes to the same model in several Regions, and each needs the permission.
  BedrockPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Allow
            Action: bedrock:InvokeModel
            Resource:
              - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:application-inference-profile/*
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/default
          # An account's first call to another company's model subscribes to it, in the caller's name.
          - Effect: Allow
            Action: [aws-marketplace:Subscribe, aws-marketplace:ViewSubscriptions]
            Resource: '*'
            Condition: {StringEquals: {'aws:CalledViaLast': bedrock.amazonaws.com}}

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: ipk, AttributeType: S}
        - {AttributeName: isk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: timeline
          KeySchema:
            - {AttributeName: ipk, KeyType: HASH}
            - {AttributeName: isk, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Not versioned, so that deleting a trace leaves no copy.
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Id: abandoned-uploads, Prefix: uploads/, ExpirationInDays: 2, Status: Enabled}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Effect: Deny
            Principal: '*'
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub '${Bucket.Arn}/*']
            Condition: {Bool: {'aws:SecureTransport': 'false'}}

  AdminKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Judgestack's first admin API key
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  ProviderKeys:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: Model providers' API keys, as JSON, under names such as OPENAI_API_KEY
      SecretString: '{}'

  Logs:
    Type: AWS::Logs::LogGroup
    Properties: {RetentionInDays: 30}

  # Each visibility timeout is six times its function's timeout, plus the batching window.
  TracesQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 722
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt TracesDeadLetters.Arn, maxReceiveCount: 10}

  TracesDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  ScoringQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 905
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt ScoringDeadLetters.Arn, maxReceiveCount: 10}

  ScoringDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  AlertsQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 360
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: !GetAtt AlertsDeadLetters.Arn, maxReceiveCount: 10}

  AlertsDeadLetters:
    Type: AWS::SQS::Queue
    Properties: {MessageRetentionPeriod: 1209600, SqsManagedSseEnabled: true}

  AlarmTopic:
    Type: AWS::SNS::Topic

  TracesDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Messages keep failing. Find the cause in the logs, then run judgestack replay.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt TracesDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  TracesAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The traces queue is more than 30 minutes behind.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt TracesQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ScoringDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Messages keep failing. Find the cause in the logs, then run judgestack replay.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt ScoringDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  ScoringAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The scoring queue is more than 30 minutes behind.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt ScoringQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AlertsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Messages keep failing. Find the cause in the logs, then run judgestack replay.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt AlertsDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  AlertsAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The alerts queue is more than 30 minutes behind.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt AlertsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  RefusedTracesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Ingest is refusing traces, which exporters then drop. Run judgestack traces refused.
      Namespace: Judgestack
      MetricName: Refused
      Dimensions: [{Name: service, Value: judgestack}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  # A request of more than 6 MB, or one that is throttled, reaches no function, so only the gateway can count it.
  GatewayRefusals:
    Type: AWS::Logs::MetricFilter
    Properties:
      LogGroupName: !Ref Logs
      FilterPattern: >-
        { ($.gatewayRoute = "POST /v1/traces" || $.gatewayRoute = "POST /v1/logs")
        && ($.gatewayStatus = "413" || $.gatewayStatus = "429" || $.gatewayStatus = "5*") }
      MetricTransformations:
        - {MetricNamespace: !Sub 'Judgestack/${AWS::StackName}', MetricName: GatewayRefusals, MetricValue: '1'}

  GatewayRefusalsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The gateway is turning traces away, most likely for their requests' size or rate.
      Namespace: !Sub Judgestack/${AWS::StackName}
      MetricName: GatewayRefusals
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

Outputs:
  ApiUrl:
    Description: JUDGESTACK_BASE_URL, and the dashboard
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  AdminKeyCommand:
    Description: Prints the first admin key, for JUDGESTACK_API_KEY
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${AdminKey} --query SecretString --output text
  ProviderKeysSecret:
    Description: Put providers' API keys in this secret
    Value: !Ref ProviderKeys
  TracesQueueUrl:
    Description: Your own producers may send traces here
    Value: !Ref TracesQueue
  TableName:
    Description: The table, which outlives the stack
    Value: !Ref Table
  BucketName:
    Description: The bucket of large traces, which outlives the stack
    Value: !Ref Bucket
  AlarmTopicArn:
    Description: Subscribe to this to hear of refused traces, dead letters and slow queues
    Value: !Ref AlarmTopic
