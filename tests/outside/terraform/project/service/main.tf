terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "cluster" { type = string }
variable "path" { type = string }

locals {
  # These keys stay the same when the path changes. One of them needs quoting.
  stable = { "db" = "DB_PASSWORD", "it's $${a} \"key\" $(id)" = "API_KEY" }
  # These keys change with the path.
  by_name = { "/${var.path}/salt" = "SALT", "/${var.path}/pepper" = "PEPPER" }

  secrets = concat(
    [for key, name in local.stable : { name = name, valueFrom = aws_ssm_parameter.stable[key].arn }],
    [for key, name in local.by_name : { name = name, valueFrom = aws_ssm_parameter.by_name[key].name }],
    [{ name = "TOKEN", valueFrom = aws_ssm_parameter.counted[0].arn }],
    [{ name = "LOGIN", valueFrom = aws_secretsmanager_secret_version.login.secret_id }],
  )
}

resource "aws_ssm_parameter" "stable" {
  for_each = local.stable
  name     = "/${var.path}/${lower(each.value)}"
  type     = "SecureString"
  value    = "marker-${each.value}"
}

resource "aws_ssm_parameter" "by_name" {
  for_each = local.by_name
  name     = each.key
  type     = "SecureString"
  value    = "marker-${each.value}"
}

resource "aws_ssm_parameter" "counted" {
  count = 1
  name  = "/${var.path}/token"
  type  = "SecureString"
  value = "marker-TOKEN"
}

resource "aws_secretsmanager_secret" "login" {
  name = "${var.path}/login"
}

resource "aws_secretsmanager_secret_version" "login" {
  secret_id     = aws_secretsmanager_secret.login.id
  secret_string = "marker-LOGIN"
}

resource "aws_ecs_task_definition" "this" {
  family             = "api"
  execution_role_arn = "arn:aws:iam::123456789012:role/execution"
  container_definitions = jsonencode([{
    name        = "app"
    image       = "app:1"
    memory      = 128
    healthCheck = { command = ["CMD", "true"], interval = 5, retries = 3, timeout = 2 }
    secrets     = local.secrets
  }])
}

resource "aws_ecs_service" "this" {
  name            = "api"
  cluster         = var.cluster
  launch_type     = "FARGATE"
  task_definition = aws_ecs_task_definition.this.arn
  desired_count   = 2

  lifecycle {
    ignore_changes = [desired_count]
  }
}
