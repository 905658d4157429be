# A real S3 server for the stores' tests, and the client that their speed is measured against.
conda=(minio-server=2025.01.20.14.49.07 rclone=1.73.3)
programs=(minio rclone)
