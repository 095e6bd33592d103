"""What Judgestack needs from the outside. Each port has an AWS adapter and a local one."""
