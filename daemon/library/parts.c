#include "library/parts.h"

#include "auth/keyring.h"
#include "bdev_modules/lvol/lvol.h"
#include "bdev_modules/nvme/nvme_bdevs.h"
#include "bdev_modules/partition/partition.h"
#include "bdev_modules/rbd/rbd.h"
#include "config/ptpl_file.h"
#include "nvmf/nvmf.h"
#include "transports/dma/accel.h"
#include "transports/pcie/pcie.h"
#include "transports/rdma/rdma.h"
#include "transports/tcp/host.h"
#include "transports/tcp/target.h"

void parts_register(void)
{
	nvmf_transport_register(&tcp_target_ops);
	nvmf_transport_register(&rdma_target_ops);
	nvme_transport_register(&pcie_transport);
	nvme_transport_register(&tcp_host_transport);
	nvme_transport_register(&rdma_host_transport);
	nvme_bdevs_recognize_by(nvmf_serves);
	nvmf_write_ptpl_files_by(ptpl_file_write_await);
	bdev_examiner_register(&gpt_examiner);
	bdev_examiner_register(&lvol_examiner);
	bdev_on_arrival(split_note_arrival);
}

void parts_begin_to_stop(void)
{
	bdevs_stop_examining();
	lvol_stop();
	ceph_begin_to_stop();
}

void parts_stop_await(void)
{
	parts_begin_to_stop();
	accel_stop_await();
	/* A call that is still under way may yet create a device. */
	tasks_cancel_waits();
	tasks_finish_await();
	splits_drop_waiting();
	nvme_bdevs_detach_all_await();
	bdevs_delete_all_await();
	ceph_stop_await();
	keyring_clear();
	rdma_stop();
}
