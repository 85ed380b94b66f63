terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  skip_metadata_api_check = true
  max_retries             = 3

  default_tags {
    tags = { ManagedBy = "terraform" }
  }
}

resource "aws_ecs_cluster" "prod" {
  name = "prod"
}

module "api" {
  source  = "./service"
  cluster = aws_ecs_cluster.prod.id
  path    = "old/api"
}
