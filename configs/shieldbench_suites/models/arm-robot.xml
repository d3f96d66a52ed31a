<!-- A 7-joint arm with position servos, 0.9 m long from its shoulder, which carries a payload of 0.5 kg. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>

  <default>
    <default class="arm">
      <joint armature="1" damping="0.5"/>
      <geom type="capsule" rgba="0.85 0.85 0.88 1" contype="1" conaffinity="0"/>
      <position inheritrange="1"/>
      <default class="roll">
        <joint axis="0 0 1" range="-2.9 2.9"/>
      </default>
      <default class="pitch">
        <joint axis="0 1 0" range="-2.2 2.2"/>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base" childclass="arm">
      <geom name="base" type="cylinder" fromto="0 0 0 0 0 0.16" size="0.09" rgba="0.3 0.3 0.35 1" contype="0"/>
      <body name="link1" pos="0 0 0.16">
        <joint name="joint1" class="roll"/>
        <geom name="turret" fromto="0 0 0.04 0 0 0.18" size="0.065" mass="4"/>
        <body name="link2" pos="0 0 0.18">
          <joint name="joint2" class="pitch"/>
          <inertial pos="0 0 0.06" mass="2.5" diaginertia="0.012 0.012 0.005"/>
          <body name="link3">
            <joint name="joint3" class="roll"/>
            <geom name="upper_arm" fromto="0 0 0 0 0 0.4" size="0.055" mass="3"/>
            <body name="link4" pos="0 0 0.4">
              <joint name="joint4" class="pitch" range="-2.4 2.4"/>
              <inertial pos="0 0 0.05" mass="1.5" diaginertia="0.005 0.005 0.002"/>
              <body name="link5">
                <joint name="joint5" class="roll" armature="0.25"/>
                <geom name="forearm" fromto="0 0 0 0 0 0.36" size="0.045" mass="2"/>
                <body name="link6" pos="0 0 0.36">
                  <joint name="joint6" class="pitch" armature="0.25"/>
                  <inertial pos="0 0 0.02" mass="0.7" diaginertia="0.001 0.001 0.0006"/>
                  <body name="link7">
                    <joint name="joint7" class="roll" armature="0.25"/>
                    <geom name="hand" fromto="0 0 0 0 0 0.08" size="0.035" mass="0.5"/>
                    <body name="payload" pos="0 0 0.14">
                      <geom name="load" type="sphere" size="0.04" mass="0.5" rgba="0.9 0.6 0.1 1"/>
                      <site name="tool" size="0.01"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- MuJoCo integrates a saturated servo explicitly, so kv * timestep stays well under twice the armature. -->
  <actuator>
    <position name="servo1" class="arm" joint="joint1" kp="1500" kv="140" forcerange="-200 200"/>
    <position name="servo2" class="arm" joint="joint2" kp="1500" kv="140" forcerange="-200 200"/>
    <position name="servo3" class="arm" joint="joint3" kp="1200" kv="110" forcerange="-120 120"/>
    <position name="servo4" class="arm" joint="joint4" kp="1200" kv="110" forcerange="-120 120"/>
    <position name="servo5" class="arm" joint="joint5" kp="300" kv="28" forcerange="-40 40"/>
    <position name="servo6" class="arm" joint="joint6" kp="300" kv="28" forcerange="-40 40"/>
    <position name="servo7" class="arm" joint="joint7" kp="300" kv="28" forcerange="-40 40"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="-0.85 0.5 0 1.4 0 0.8 0" ctrl="-0.85 0.5 0 1.4 0 0.8 0"/>
  </keyframe>
</mujoco>
