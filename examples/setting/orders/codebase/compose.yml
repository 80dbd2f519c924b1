services:
  default:
    build: .
