"""What `nvidia-smi -q -x` says, as far as provisioning reads it."""


def report(*gpus, mig="N/A"):
    """Each is a product and the minor number of its device."""
    entries = "".join(
        f"<gpu><product_name>{product}</product_name><minor_number>{minor}</minor_number>"
        f"<mig_mode><current_mig>{mig}</current_mig></mig_mode></gpu>"
        for product, minor in gpus
    )
    doctype = '<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">'
    return f'<?xml version="1.0" ?>\n{doctype}\n<nvidia_smi_log>{entries}</nvidia_smi_log>'
